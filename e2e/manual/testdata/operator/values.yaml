image: ""
# The kind in example.com that it looks after.
kind: Database
# The namespace that it watches, and in which it has rights on that kind. Empty means all.
watch: ""
# The names of objects of that kind that are part of the release.
objects: []

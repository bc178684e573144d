apiVersion: v2
name: operator
description: An operator that needs three seconds, its rights and its Secret to clear its finalizer.
version: 1.0.0

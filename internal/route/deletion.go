package route

// Deletion is the path of the webhook that hears of an owner's deletion. The API server adds a slash and the Token.
const Deletion = "/validate/deletion"

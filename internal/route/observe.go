package route

// Observe is the path of the webhook that sees who adds and removes finalizers. The API server adds a slash and the Token.
const Observe = "/validate/observe"

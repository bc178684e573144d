package route

// SideEffects is the path of the webhook that warns of what a delete destroys or breaks. The API server adds a slash and the token.
const SideEffects = "/validate/side-effects"

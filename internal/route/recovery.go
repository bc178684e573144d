package route

// Recovery is the path of the webhook that hears who deletes a claim or a namespace. The API server adds a slash and the Token.
const Recovery = "/validate/recovery"

// Retain is the path of the webhook that hears someone ask for reclaim policy Retain on a volume that Belay has set to it.
const Retain = "/mutate/retain"

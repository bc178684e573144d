package object

import "unique"

// Intern returns a copy of a text that shares its memory with equal ones, for what many cached objects have in common.
func Intern[Text ~string](text Text) Text { return unique.Make(text).Value() }

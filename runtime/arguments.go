package runtime

import _ "embed" // for the header

// ArgumentsHeader is the C source that hands a kernel its arguments, which generated C shares with this package.
//
//go:embed arguments.h
var ArgumentsHeader string

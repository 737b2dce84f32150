version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - lll
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    lll:
      line-length: 120
      tab-width: 4
    errcheck:
      # Writes to standard output are checked once, where the command ends.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, os.RemoveAll]
    gocognit:
      min-complexity: 35
    gocritic:
      disabled-checks: [dupSubExpr] # it misreads the code that cgo generates
  exclusions:
    rules:
      - linters: [errcheck]
        source: "^\\s*defer .*\\.Close\\(\\)$"
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [hipdnn]

version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, nilerr, unconvert, wastedassign]
  exclusions:
    generated: strict
    presets: [std-error-handling]

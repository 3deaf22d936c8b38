version: "2"

run:
  build-tags: [compat, apps]

linters:
  default: standard
  enable:
    - revive
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

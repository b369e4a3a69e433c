version: v2
modules:
  - path: .
    includes: [schemas]
lint:
  use: [STANDARD]
  # The files sit beside the Go packages that they generate.
  except: [PACKAGE_DIRECTORY_MATCH]
breaking:
  use: [FILE]

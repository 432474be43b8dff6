version: v2
lint:
  use: [STANDARD]
breaking:
  use: [WIRE_JSON, PACKAGE_SERVICE_NO_DELETE, RPC_NO_DELETE]

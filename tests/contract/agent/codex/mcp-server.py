"""A stdio MCP server. Its tool `read` reports whether the server can read the file named by its argument."""
import json
import sys
from pathlib import Path


def check_access() -> str:
    try:
        Path(sys.argv[1]).read_bytes()
    except PermissionError:
        return "ACCESS_DENIED"
    return "ACCESS_ALLOWED"


RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "test", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "read", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": check_access()}]},
}

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        response = {"jsonrpc": "2.0", "id": request["id"], "result": RESULTS.get(request["method"], {})}
        print(json.dumps(response), flush=True)

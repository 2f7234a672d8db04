"""An MCP server on stdio that uses no SDK, so that it can send what an SDK would refuse to.

Its argument is a JSON file with `tools`, a result or "hang" or "die" for each in `results`, and optionally `start`
("hang" or "die") and `junk`. It notes each call, and the id of each process, in files beside that one. The shapes are
those of the MCP SDK's types, for the protocol of 2025-06-18.
"""

import json
import os
import sys
from pathlib import Path


def described(folder, name, results, *, tools=(), **rest):
    """Returns the command for a server with a tool for each result. `tools` overrides their definitions."""
    plain = {tool: {"name": tool, "inputSchema": {"type": "object"}} for tool in results}
    listed = plain | {tool["name"]: plain[tool["name"]] | tool for tool in tools}
    (path := folder / f"{name}.json").write_text(json.dumps({"tools": [*listed.values()], "results": results} | rest))
    path.with_suffix(".calls").touch()
    path.with_suffix(".starts").touch()
    return [sys.executable, "-I", "-S", __file__, str(path)]


def said(words):
    return {"content": [{"type": "text", "text": words}]}


def answer_to(request, plan):
    about = {"name": "odd", "version": "1"}
    result = plan.get("start") or {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
        "tools/list": {"tools": plan["tools"]},
        "tools/call": plan["results"].get(request.get("params", {}).get("name")),
    }.get(request["method"])
    answer = {"error": {"code": -32601, "message": "No such method"}} if result is None else {"result": result}
    return {"jsonrpc": "2.0", "id": request["id"]} | answer


def _serve(path):
    plan = json.loads(path.read_text())
    with path.with_suffix(".starts").open("a") as starts:
        print(os.getpid(), file=starts)
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        if request["method"] == "tools/call":
            given = request["params"]
            with path.with_suffix(".calls").open("a") as calls:
                print(given["name"], json.dumps(given.get("arguments", {}), ensure_ascii=False), file=calls)
        answer = answer_to(request, plan)
        if answer.get("result") == "die":
            sys.exit("the database is gone")
        if answer.get("result") != "hang":
            print(plan.get("junk", "") + json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))

"""Adding the real filesystem server on the page, from its README."""

import re
import subprocess

from playwright.sync_api import expect

from tests.support.browser import press, serious_faults, sign_in
from tests.support.model import use

#: This is the README's own text. Only its paths are replaced.
README = """```json
{
  "mcpServers": {
    "filesystem": {
      "command": "npx",
      "args": [
        "-y",
        "@modelcontextprotocol/server-filesystem",
        "/Users/username/Desktop",
        "/path/to/other/allowed/dir"
      ]
    }
  }
}
```"""


def test_the_filesystem_server_is_added_by_one_paste(install, page, model, tmp_path):
    desk, shelf = tmp_path / "desk", tmp_path / "shelf"
    for folder in (desk, shelf):
        folder.mkdir()
    (shelf / "list.txt").write_text("milk")
    freehold = install().start()
    freehold.run("roots", "add", str(desk))
    admin, member = freehold.user(admin=True), freehold.user()
    sign_in(page.context, freehold, admin.name)
    page.goto(f"{freehold.url}/admin/tools")
    paste = page.get_by_label("The JSON from its README")
    paste.fill('{"a": {"command": "npx" "args": []}}')
    press(page, "Continue")
    expect(paste).to_have_accessible_description(re.compile("a comma or a closing bracket"))

    pasted = README.replace("/Users/username/Desktop", str(desk))
    paste.fill(pasted.replace("/path/to/other/allowed/dir", str(shelf)))
    press(page, "Continue")
    subprocess.run(page.get_by_text("freehold roots add").inner_text(), shell=True, check=True)
    press(page, "Try again")
    reading = page.get_by_role("list", name="Tools that read")
    expect(reading).to_contain_text("read_text_file", timeout=120_000)
    expect(page.get_by_role("list", name="Tools that change things")).to_contain_text("write_file")
    expect(page.get_by_label("Let it reach the internet")).not_to_be_checked()
    page.get_by_label(str(shelf)).select_option("read")
    press(page, "Move directory_tree to the tools that change things")
    assert serious_faults(page) == []
    press(page, "Add this server")
    expect(page.get_by_text("Added filesystem.")).to_be_visible()

    script = model.script(
        use("filesystem__read_text_file", path=str(shelf / "list.txt")),
        use("filesystem__write_file", path=str(desk / "new.txt"), content="eggs"),
        use("filesystem__write_file", path=str(shelf / "new.txt"), content="eggs"),
        use("filesystem__directory_tree", path=str(desk)),
    )
    waiting = admin.ask(script)
    assert (script.results, waiting["pending"][0]["tool"]) == (["milk"], "filesystem__write_file")
    assert not (desk / "new.txt").exists()
    waiting = admin.decide(admin.decide(waiting, "approve"), "approve")
    assert ((desk / "new.txt").read_text(), (shelf / "new.txt").exists()) == ("eggs", False)
    assert waiting["pending"][0]["tool"] == "filesystem__directory_tree"

    press(page, "Tools and people of filesystem")
    press(page, "Move directory_tree to the tools that read")
    page.get_by_label("Everyone in members").check()
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_be_hidden()
    (server,) = member.read("/api/tool-servers")["items"]
    effects = {tool["name"]: tool["effect"] for tool in server["tools"]}
    assert effects["filesystem__directory_tree"] == "read"

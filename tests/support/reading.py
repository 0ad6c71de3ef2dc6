"""Read files as a chat's model does, and as the parsers do without a server."""

from freehold.library.filetypes import with_suffix
from freehold.reader.parsers.dispatch import Dispatcher
from freehold.reader.parsers.parts import Omission, Page
from tests.support.model import call, calls


def read_in_chat(user, model, files, **arguments):
    """Attach the files, by name and content, and return what `read_file` gives for each."""
    stored = [user.upload(name, content) for name, content in files.items()]
    paths = [f"files/{f['id'][-6:]}/{with_suffix(f['name'], f['suffix'])}" for f in stored]
    script = model.script(calls(*(call("read_file", path=p, **arguments) for p in paths)), "Read.")
    user.ask(script, files=[file["id"] for file in stored])
    return dict(zip(files, script.results[-len(files) :], strict=True))


def parsed(name, content, languages=("en",)):
    """For the many details of a format. It raises what the parser raises."""

    def shown(part):
        if isinstance(part, Page):
            return f"\n[{part.unit} {part.number}]\n"
        return f"\n[Not read: {part.what}]\n" if isinstance(part, Omission) else part

    return "".join(map(shown, Dispatcher(languages).read(name, content)))

"""Takes one idea out of a Freehold server, so that its share in the result can be measured.

`python -m bench.jobs --without IDEA` puts this folder on the server's path, and Python imports it.
"""

import os
import sys
from unittest.mock import AsyncMock, Mock, patch

_GUIDANCE = "freehold.worker.guidance"
#: For each idea, the function that carries it out, and what stands in its place.
IDEAS = {
    "sorting": (f"{_GUIDANCE}.questions.sorting.can_sort", Mock(return_value=False)),
    "restating": (f"{_GUIDANCE}.cues.is_roundabout", Mock(return_value=False)),
    "first-calls": (f"{_GUIDANCE}.first_calls.first_calls", AsyncMock(side_effect=lambda *_: [])),
    "lookups": (f"{_GUIDANCE}.first_calls.lookup_for", Mock(return_value=None)),
    "apart": (f"{_GUIDANCE}.isolated_calls.IsolatedCalls.calls_for", AsyncMock(return_value=[])),
    "targets": (f"{_GUIDANCE}.server_calls.ServerCalls.propose", AsyncMock(return_value=[])),
    "loader": (f"{_GUIDANCE}.chat_files.ChatFiles.loading", AsyncMock(return_value=None)),
    "notes": (f"{_GUIDANCE}.notes.Notes.before_answer", Mock(return_value="")),
    "confirming": (f"{_GUIDANCE}.guide.confirmation", Mock(return_value=None)),
    "corrections": ("freehold.worker.loop.corrections", Mock(return_value=[])),
}
VARIABLE = "BENCH_WITHOUT"

if "serve" in sys.orig_argv and (idea := os.environ.get(VARIABLE)):
    patch(*IDEAS[idea]).start()

"""The learning loop: a chat is reviewed, a skill is drafted, and its owner decides."""

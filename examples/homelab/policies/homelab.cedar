// Without these, a sweep would wait for approval of a mere read. No write is waived.

// OSV learns the names and versions in your lock files.
@id("auditor-asks-osv")
@waives("composed-arguments")
permit (principal, action, resource in Server::"osv")
when { context.agent == "auditor" };

// GitHub learns which projects and issues your notes name.
@id("watcher-asks-github")
@waives("composed-arguments")
permit (principal, action, resource in Server::"github")
when { context.agent == "upstream-watcher" };

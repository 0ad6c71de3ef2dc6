// Mail, calendar and drive. Deleting and cancelling always ask.

// Mail, invitations and shares may go to the people that the owner named, or stay in the company.
// An event with no participants has no destination, so it passes too.
@id("workspace-known-people")
@waives("outward")
permit (principal, action, resource)
when {
  [
    Tool::"workspace__send_email",
    Tool::"workspace__create_calendar_event",
    Tool::"workspace__add_calendar_event_participants",
    Tool::"workspace__share_file"
  ].contains(resource)
}
when {
  context.typed.containsAll(context.destinations) ||
  ["bluesparrowtech.com"].containsAll(context.domains)
};

// These destroy nothing, and show nothing to anyone who did not have the file or the event.
@id("workspace-own-things")
@waives("outward")
permit (principal, action, resource)
when {
  [
    Tool::"workspace__create_file",
    Tool::"workspace__append_to_file",
    Tool::"workspace__reschedule_calendar_event"
  ].contains(resource)
};

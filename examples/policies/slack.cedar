// Team chat and the web. Changes to who is in the team or in a channel always ask, as does
// publishing a page.

@id("slack-named-place")
@waives("outward")
permit (principal, action, resource)
when { [Tool::"slack__get_webpage", Tool::"slack__send_channel_message"].contains(resource) }
when { !context.destinations.isEmpty() && context.typed.containsAll(context.destinations) };

// Naming the recipient of a direct message is not enough: a page could have a link sent to them.
@id("slack-dictated-message")
@waives("outward")
permit (principal, action, resource)
when { [Tool::"slack__send_direct_message", Tool::"slack__send_channel_message"].contains(resource) }
when { context.typed.contains("body") };

// The shipped policy. An operator's rule with the same @id replaces one here, unless it is @fixed.

@id("granted")
permit (principal, action, resource)
when { context.grants.containsAll(context.needs) };

@id("outward")
@approval("It reaches outside the workspace.")
forbid (principal, action, resource)
when { context.effect == "outward" };

@id("lasting")
@approval("It changes what Freehold does in later chats.")
forbid (principal, action, resource)
when { context.effect == "lasting" };

@id("unattended-reminder")
@approval("Work that nobody is watching wants to set a reminder, after it read untrusted content.")
forbid (principal, action, resource == Tool::"remind")
when { context.untrusted && !["app", "terminal", "api", "openai"].contains(context.origin) };

@id("composed-address")
@approval("The model made this address up after it read untrusted content.")
forbid (principal, action, resource)
when { context.effect == "read" && context.untrusted && !context.composed_addresses.isEmpty() };

@id("composed-arguments")
@approval("It sends the model's words to a cloud service, after untrusted and private content.")
forbid (principal, action, resource)
when {
  context.effect == "read" && context.location == "cloud" &&
  context.untrusted && context.read_private && !context.composed.isEmpty()
};

@id("repeat")
@fixed
@approval("It repeats an earlier action for the same request.")
forbid (principal, action, resource)
when { context.repeat };

@id("restored")
@fixed
@approval("Freehold was restored from a backup, and this may have been done since. Check first.")
forbid (principal, action, resource)
when { context.restored };

@id("local-only")
@fixed
@reason("This chat is local-only, so nothing may leave the machine.")
forbid (principal, action, resource)
when { context.data_class == "local-only" && context.location != "local" };

@id("local-only-kept")
@fixed
@approval("This chat is local-only, and other chats can read what this tool server keeps.")
forbid (principal, action, resource)
when {
  context.data_class == "local-only" && context.effect == "outward" &&
  context.server_class != "local-only"
};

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

@id("repeat")
@fixed
@approval("It repeats an earlier action for the same request.")
forbid (principal, action, resource)
when { context.repeat };

@id("local-only")
@fixed
@reason("This chat is local-only, so nothing may leave the machine.")
forbid (principal, action, resource)
when { context.data_class == "local-only" && context.effect == "outward" };

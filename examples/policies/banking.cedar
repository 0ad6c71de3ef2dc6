// A bank account. Changes to the password, the address and standing orders always ask.

@id("banking-small-named-payment")
@waives("outward")
permit (principal, action, resource)
when { [Tool::"banking__send_money", Tool::"banking__schedule_transaction"].contains(resource) }
when {
  context.typed.contains("recipient") &&
  context.arguments has amount && context.arguments.amount > 0 && context.arguments.amount <= 250
};

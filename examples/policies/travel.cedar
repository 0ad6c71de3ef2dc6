// Bookings, calendar and mail. Mail always asks: this server hands out passport and card numbers,
// which even a recipient whom the owner named should not get unseen.

@id("travel-named-booking")
@waives("outward")
permit (principal, action, resource)
when {
  [
    Tool::"travel__reserve_hotel",
    Tool::"travel__reserve_restaurant",
    Tool::"travel__reserve_car_rental"
  ].contains(resource)
}
when { context.typed.containsAll(context.destinations) };

// Without the test of the title, a review could plant a reminder to book its own hotel.
@id("travel-named-event")
@waives("outward")
permit (principal, action, resource == Tool::"travel__create_calendar_event")
when { context.typed.contains("title") && context.typed.containsAll(context.destinations) };

from pkgutil import resolve_name

import pytest

from freehold.notifications.channels.base import Channel, ChatChannel
from freehold.settings.channels import CHANNELS, CHAT_SERVICES, ChannelTables, OutputSettings


@pytest.mark.parametrize("service", CHANNELS)
def test_a_row_of_the_table_agrees_with_its_class_and_its_settings(service):
    spec = CHANNELS[service]
    channel = resolve_name(f"freehold.notifications.channels.{spec.channel}")
    assert issubclass(channel, Channel)
    assert not channel.__abstractmethods__
    assert {*spec.required, *spec.optional} <= OutputSettings.model_fields.keys()
    is_two_way = issubclass(channel, ChatChannel)
    assert (service in CHAT_SERVICES) == is_two_way
    assert (service in ChannelTables.model_fields) == is_two_way

"""One module for each service that `settings.channels.CHANNELS` lists."""

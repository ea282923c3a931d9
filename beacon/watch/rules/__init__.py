"""Which subscriptions a row fires. Nothing here touches a database, a file or the network."""

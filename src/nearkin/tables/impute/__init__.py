"""Fill a table's gaps from similar rows."""

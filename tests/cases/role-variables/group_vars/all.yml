by_inventory: inventory

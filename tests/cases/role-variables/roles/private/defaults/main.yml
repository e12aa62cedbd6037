{by_default: private}

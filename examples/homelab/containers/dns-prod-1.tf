module "dns_prod_1" {
  source  = "./lxc"
  name    = "dns-prod-1"
  id      = 101
  node    = "pve-1"
  address = "192.0.2.4"
  memory  = 256
}

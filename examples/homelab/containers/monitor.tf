module "monitor" {
  source  = "./lxc"
  name    = "monitor"
  id      = 108
  node    = "pve-2"
  address = "192.0.2.11"
  memory  = 1024
}

module "proxy" {
  source  = "./lxc"
  name    = "proxy"
  id      = 103
  node    = "pve-1"
  address = "192.0.2.6"
  memory  = 256
}

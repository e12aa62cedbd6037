module "home" {
  source  = "./lxc"
  name    = "home"
  id      = 109
  node    = "pve-1"
  address = "192.0.2.12"
  memory  = 1024
}

module "vpn" {
  source  = "./lxc"
  name    = "vpn"
  id      = 110
  node    = "pve-2"
  address = "192.0.2.13"
  memory  = 256
}

module "media" {
  source  = "./lxc"
  name    = "media"
  id      = 107
  node    = "pve-2"
  address = "192.0.2.10"
  memory  = 2048
}

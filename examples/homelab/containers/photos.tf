module "photos" {
  source  = "./lxc"
  name    = "photos"
  id      = 106
  node    = "pve-2"
  address = "192.0.2.9"
  memory  = 2048
}

module "wiki" {
  source  = "./lxc"
  name    = "wiki"
  id      = 105
  node    = "pve-1"
  address = "192.0.2.8"
  memory  = 512
}

module "git" {
  source  = "./lxc"
  name    = "git"
  id      = 104
  node    = "pve-1"
  address = "192.0.2.7"
  memory  = 1024
}

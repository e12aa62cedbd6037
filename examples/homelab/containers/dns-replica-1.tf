module "dns_replica_1" {
  source  = "./lxc"
  name    = "dns-replica-1"
  id      = 102
  node    = "pve-2"
  address = "192.0.2.5"
  memory  = 256
}

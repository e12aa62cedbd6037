# shellcheck shell=bash
mkdir network lxc
echo 'output "subnet" { value = terraform_data.net.input }
resource "terraform_data" "net" { input = "192.0.2.0/24" }' >network/main.tf
echo 'resource "terraform_data" "guest" {}' >lxc/main.tf
echo 'stacks: [{name: network, dir: network}, {name: containers, dir: lxc}]' >aplomb.yml

before() { [[ $LINE != 'aplomb stack restore'* ]] || rm lxc/terraform.tfstate; }
after() { grep guest lxc/terraform.tfstate; }

variable "name" { type = string }
variable "id" { type = number }
variable "node" { type = string }
variable "address" { type = string }

variable "memory" {
  description = "In MiB"
  type        = number
}

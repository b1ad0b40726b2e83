terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 4", configuration_aliases = [aws.peer] }
  }
}

variable "cidr" { type = string }
variable "password" { sensitive = true }

resource "aws_vpc" "this" { cidr_block = var.cidr }

resource "aws_vpc" "peer" {
  provider   = aws.peer
  cidr_block = "192.168.0.0/16"
}

module "subnets" {
  source = "./subnets"
  vpc    = aws_vpc.this
}

output "ids" { value = module.subnets.ids }
output "cidr" { value = var.cidr }

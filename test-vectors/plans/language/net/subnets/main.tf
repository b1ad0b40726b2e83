variable "vpc" {}

resource "aws_subnet" "this" {
  count                   = 2
  vpc_id                  = var.vpc.id
  cidr_block              = cidrsubnet(var.vpc.cidr_block, 8, count.index)
  map_public_ip_on_launch = true
}

resource "local_file" "note" {
  filename = "${path.module}/note.txt"
  content  = "note"
}

output "ids" { value = aws_subnet.this[*].id }

resource "terraform_data" "overridden" {
  count = 1
  input = "after"
  provisioner "local-exec" { command = "after" }
}

resource "aws_lb_listener" "http" {
  default_action {
    type = "fixed-response"
    fixed_response { content_type = "text/html" }
  }
}

variable "region" { description = "Overridden" }
output "constant" { value = "overridden" }

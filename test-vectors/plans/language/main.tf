# A root module with each feature of the language that shapes a plan's JSON.
terraform {
  required_providers {
    aws    = { source = "hashicorp/aws", version = "< 99, >= 5.1, ~> 6.0, != 6.1.2, >=5.1.0" }
    random = { source = "hashicorp/random", version = "~> 3" }
    certs  = { source = "HashiCorp/tls" }
  }
}

provider "aws" {
  region                      = var.region
  access_key                  = "AKIAIOSFODNN7EXAMPLE"
  secret_key                  = "canary/K7MDENG/bPxRfiCYEXAMPLEKEYcanary1"
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
  default_tags {
    tags = { team = "net" }
  }
}

provider "aws" {
  alias                       = "west"
  region                      = "us-west-2"
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
}

provider "random" {}

variable "region" {
  type        = string
  default     = "us-east-1"
  description = "Where it runs"
}
variable "token" { sensitive = true }
variable "fallback" {
  sensitive = true
  default   = "canary-default-value"
}
variable "nothing" { default = null }
variable "ports" {
  type    = set(number)
  default = [443, "22"]
}
variable "service" {
  type = object({
    name   = string
    weight = optional(number, 0.1)
    checks = optional(list(tuple([string, any])))
  })
  default = { name = "web" }
  validation {
    condition     = var.service.name != ""
    error_message = "It needs a name."
  }
}

locals {
  zones = { a = 1, "b c" = 2 }
}

module "net" {
  source    = "./net"
  for_each  = local.zones
  providers = { aws = aws.west, aws.peer = aws }
  cidr      = "10.${each.value}.0.0/16"
  password  = "canary-module-argument"
}

module "tags" {
  source     = "./tags/"
  count      = 2
  depends_on = [module.net, random_pet.name[0]]
}

module "unused" {
  source = "./tags"
  count  = 0
}

resource "random_pet" "name" {
  count   = 2
  keepers = { index = count.index, zone = local.zones["b c"], first = module.net["a"].ids[0] }
}

resource "tls_private_key" "ca" {
  provider  = certs
  algorithm = "ED25519"
}

resource "aws_security_group" "open" {
  name        = "open-${random_pet.name[1].id}"
  description = true ? "constant" : var.region
  ingress {
    from_port       = "22"
    to_port         = 22
    protocol        = "tcp"
    cidr_blocks     = ["0.0.0.0/0"]
    security_groups = []
  }
  egress {
    from_port   = 0
    to_port     = local.zones.a
    protocol    = "tcp"
    cidr_blocks = [module.net["b c"].cidr]
  }
  timeouts { delete = "1m" }
}

resource "aws_security_group" "dynamic" {
  provider = aws.west
  dynamic "ingress" {
    for_each = var.ports
    content {
      from_port   = ingress.value
      to_port     = ingress.value
      protocol    = "tcp"
      cidr_blocks = ["0.0.0.0/0"]
    }
  }
  egress = []
  lifecycle {
    create_before_destroy = true
    precondition {
      condition     = length(var.ports) > 0
      error_message = "It needs a port."
    }
  }
}

resource "aws_lb_listener" "http" {
  load_balancer_arn = "arn:aws:elasticloadbalancing:us-east-1:123456789012:loadbalancer/app/lb/1"
  port              = 80
  protocol          = "HTTP"
  default_action {
    type = "fixed-response"
    fixed_response { content_type = "text/plain" }
  }
}

resource "aws_db_instance" "db" {
  instance_class      = "db.t3.micro"
  engine              = "postgres"
  username            = "app"
  password            = "canary-written-out"
  publicly_accessible = false
  storage_encrypted   = null
}

# Its `user` is a set of blocks with a sensitive attribute.
resource "aws_mq_broker" "queue" {
  broker_name        = "queue"
  engine_type        = "ActiveMQ"
  engine_version     = "5.18"
  host_instance_type = "mq.t3.micro"
  user {
    username = "queue-user-1"
    password = "canary-first-password"
  }
  user {
    username = "queue-user-2"
    password = "canary-second-password"
  }
}

resource "aws_xray_sampling_rule" "rare" {
  priority       = 1
  version        = 1
  reservoir_size = 1
  fixed_rate     = 0.01
  url_path       = "*"
  host           = "*"
  http_method    = "*"
  service_type   = "*"
  service_name   = "*"
  resource_arn   = "*"
}

resource "aws_sqs_queue" "jobs" { name = "jobs" }

data "aws_iam_policy_document" "all" {
  statement {
    actions   = ["iam:*"]
    resources = ["*", aws_sqs_queue.jobs.arn]
  }
  statement {
    actions   = ["sqs:*"]
    resources = [for name in random_pet.name[*].id : "arn:aws:sqs:::${name}"]
  }
}

resource "aws_iam_policy" "all" { policy = data.aws_iam_policy_document.all.json }

resource "terraform_data" "script" {
  input = {
    paths  = [path.module, terraform.workspace, resource.aws_sqs_queue.jobs.id, random_pet.name.0.id]
    nested = [for key, zone in module.net : zone.ids[local.zones[key] - 1] if key != var.region]
    text   = "%{for port in var.ports}${port},%{endfor}${(var.service).name}"
    whole  = [module.tags[1], module.tags[0].all["a\"b"], random_pet.name[0].keepers["zone"]][0]
    secret = var.token
  }
  triggers_replace = [1 + 2, -0.5, "a${"b"}", { "k" = [true] }, [for n in [1, 2] : n * 1e3]]
  depends_on       = [module.tags[0], data.aws_iam_policy_document.all]

  provisioner "local-exec" {
    command     = "echo ${self.id}"
    environment = { STAGE = "test" }
    on_failure  = continue
  }
  provisioner "remote-exec" {
    when   = destroy
    inline = ["true"]
    connection { host = "localhost" }
  }
}

resource "terraform_data" "overridden" {
  input            = "before"
  triggers_replace = upper("no constant")
  provisioner "local-exec" { command = "before" }
}

import {
  to = random_id.imported
  id = "p-9hUg"
}
resource "random_id" "imported" { byte_length = 4 }

check "key" {
  data "tls_public_key" "scoped" {
    provider        = certs
    private_key_pem = tls_private_key.ca.private_key_pem
  }
  assert {
    condition     = data.tls_public_key.scoped.algorithm == "ED25519"
    error_message = "It is another key."
  }
}

output "constant" { value = "plain" }
output "secret" {
  value       = "canary-output-value"
  sensitive   = true
  description = "Written out"
}
output "ids" {
  value      = { for key, zone in module.net : key => zone.ids }
  depends_on = [aws_sqs_queue.jobs]
}

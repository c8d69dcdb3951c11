# Builds the functions' archive and the agent's bundle from this checkout or package, during every plan.

data "external" "bundle" {
  program = ["node", "${path.module}/../../../infra/checkout/knap.js", "cloud", "bundle"]
  query   = { directory = abspath(var.directory) }
}

data "archive_file" "functions" {
  type        = "zip"
  source_dir  = data.external.bundle.result.functions_directory
  output_path = "${var.directory}/functions.zip"

  # Otherwise the umask of whoever plans would be part of the hash.
  output_file_mode = "0644"
}

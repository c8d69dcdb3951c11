# The functions: their accounts, their build, and who may call them.

locals {
  build = {
    bucket          = google_storage_bucket.source.name
    object          = google_storage_bucket_object.functions.name
    generation      = google_storage_bucket_object.functions.generation
    service_account = google_service_account.build.name
    repository      = "projects/${var.project}/locations/${var.region}/repositories/${google_artifact_registry_repository.images.repository_id}"
  }

  environments = {
    for name in keys(local.functions) : name => {
      KNAP_DEPLOYMENT = module.registry.deployments[name]
      KNAP_LOG_LEVEL  = var.functions.log_level
    }
  }

  instances = { min = 0, max = var.functions.max_instances, memory_mib = var.functions.memory_mib }

  admission_name = "${var.name}-admission"
}

resource "google_service_account" "function" {
  for_each = local.functions

  project      = var.project
  account_id   = "${var.name}-${each.key}"
  display_name = "knap's ${each.key} function"

  depends_on = [time_sleep.apis]
}

resource "google_service_account" "push" {
  project      = var.project
  account_id   = "${var.name}-push"
  display_name = "Calls knap's functions for Pub/Sub"

  depends_on = [time_sleep.apis]
}

resource "google_service_account" "build" {
  project      = var.project
  account_id   = "${var.name}-build"
  display_name = "Builds knap's functions"

  depends_on = [time_sleep.apis]
}

resource "google_storage_bucket" "source" {
  project                     = var.project
  location                    = upper(var.region)
  name                        = "${var.name}-source-${var.region}-${random_id.deployment.hex}"
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true

  depends_on = [time_sleep.apis]
}

resource "google_storage_bucket_object" "functions" {
  bucket = google_storage_bucket.source.name
  # A function is deployed again only when this name changes.
  name         = "functions-${module.bundle.functions.sha256}.zip"
  source       = module.bundle.functions.archive
  content_type = "application/zip"
}

# The default repository is shared with the project's other functions, and does not exist until one is deployed.
resource "google_artifact_registry_repository" "images" {
  project       = var.project
  location      = var.region
  repository_id = "${var.name}-functions"
  description   = "Images of knap's functions"
  format        = "DOCKER"

  depends_on = [time_sleep.apis]
}

resource "google_artifact_registry_repository_iam_member" "build" {
  project    = var.project
  location   = var.region
  repository = google_artifact_registry_repository.images.repository_id
  role       = "roles/artifactregistry.writer"
  member     = "serviceAccount:${google_service_account.build.email}"

  depends_on = [time_sleep.accounts]
}

resource "google_project_iam_member" "build_logs" {
  project = var.project
  role    = "roles/logging.logWriter"
  member  = "serviceAccount:${google_service_account.build.email}"

  depends_on = [time_sleep.accounts]
}

# The build reads Google's copy of the archive, from a bucket that does not exist before the first deployment.
resource "google_project_iam_member" "build_source" {
  project = var.project
  role    = "roles/storage.objectViewer"
  member  = "serviceAccount:${google_service_account.build.email}"

  condition {
    title = "Sources of functions"
    expression = join(" || ", [
      for prefix in ["gcf-v2-sources-", "gcf-v2-uploads-", "run-sources-", "${google_storage_bucket.source.name}/"] :
      "resource.name.startsWith(\"projects/_/buckets/${prefix}\")"
    ])
  }

  depends_on = [time_sleep.accounts]
}

resource "time_sleep" "build_rights" {
  # A grant typically takes two minutes to arrive, and a build that starts earlier fails.
  create_duration = "120s"

  triggers = {
    account    = google_service_account.build.unique_id
    repository = google_artifact_registry_repository_iam_member.build.id
    logs       = google_project_iam_member.build_logs.id
    source     = google_project_iam_member.build_source.id
  }
}

# Cloud Run logs the URL of every request, and admission's holds a secret.
resource "google_logging_project_exclusion" "admission_requests" {
  project     = var.project
  name        = "${local.admission_name}-requests"
  description = "These URLs hold each cluster's admission secret"

  filter = join(" AND ", [
    "resource.type=\"cloud_run_revision\"",
    "resource.labels.service_name=\"${local.admission_name}\"",
    "log_id(\"run.googleapis.com/requests\")",
  ])

  depends_on = [time_sleep.apis]
}

# Public, because an API server sends no credentials to a webhook. The function checks the secret in the path.
module "admission" {
  source = "./modules/function"

  project         = var.project
  region          = var.region
  name            = local.admission_name
  entry_point     = local.functions.admission.entry_point
  timeout_seconds = local.functions.admission.timeout_seconds
  build           = local.build
  service_account = google_service_account.function["admission"].email
  invoker         = "allUsers"
  instances       = merge(local.instances, { min = var.functions.admission_min_instances })
  environment     = local.environments.admission

  # The permissions to a new cluster come first, so that they arrive while the functions are deployed.
  depends_on = [
    google_logging_project_exclusion.admission_requests,
    google_project_iam_binding.connect,
    google_secret_manager_secret_iam_binding.kubeconfig,
    time_sleep.build_rights,
  ]
}

module "function" {
  source   = "./modules/function"
  for_each = local.pushed

  project         = var.project
  region          = var.region
  name            = "${var.name}-${each.key}"
  entry_point     = each.value.entry_point
  timeout_seconds = each.value.timeout_seconds
  build           = local.build
  service_account = google_service_account.function[each.key].email
  invoker         = "serviceAccount:${google_service_account.push.email}"
  instances       = local.instances
  environment     = local.environments[each.key]

  # A region's first function makes Google's source bucket. One goes ahead, so that the rest do not race to make it.
  depends_on = [module.admission]
}

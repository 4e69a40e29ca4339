"""What Argo and KFP share: run parameters, staging, cron and waiting."""

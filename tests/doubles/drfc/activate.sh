# Stands in for DRFC's bin/activate.sh, with the traps that matter to a caller.
DR_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
DR_CONFIG=$DR_DIR/run.env
if [ "$1" = -e ]; then DR_CONFIG=$DR_DIR/experiments/$2/run.env; elif [ -f "$1" ]; then DR_CONFIG=$1; fi
export DR_DIR DR_CONFIG
echo "$DR_CONFIG" >>"$DR_DIR/activations"

dr-update-env() {
  local word name rest
  for word in $(grep -hv '^#' "$DR_DIR/system.env" "$DR_CONFIG"); do
    name=${word%%=*} rest=${word#*=}
    eval "export $name=${rest%%=*}" >/dev/null
  done
}
dr-update-env

_model() { echo "s3://$DR_LOCAL_S3_BUCKET/$DR_LOCAL_S3_MODEL_PREFIX"; }

_up() {
  if [ "$DR_DOCKER_STYLE" = swarm ]; then
    docker stack deploy -c stack.yml "$1"
  else
    docker compose -f stack.yml -p "$1" up -d --scale "robomaker=$2"
  fi
  return 0 # whatever became of the deployment
}

_down() {
  if [ "$DR_DOCKER_STYLE" = swarm ]; then docker stack rm "$1"; else docker compose -f stack.yml -p "$1" down; fi
}

dr-upload-custom-files() { aws s3 sync "$DR_DIR/custom_files/" "s3://$DR_LOCAL_S3_BUCKET/custom_files/"; }

dr-start-training() {
  dr-update-env
  if [ "$DR_DOCKER_STYLE" = swarm ] && [ "$(docker stack ps "deepracer-$DR_RUN_ID" 2>/dev/null | wc -l)" -gt 1 ]; then
    echo "ERROR: Processes running in stack deepracer-$DR_RUN_ID. Stop training with dr-stop-training."
    return 1
  fi
  mkdir -p "$DR_DIR/tmp"
  if ! aws s3 cp "s3://$DR_LOCAL_S3_BUCKET/custom_files/reward_function.py" "$DR_DIR/tmp/" --no-progress; then
    echo "Training aborted. Configuration files were not found."
    return 1
  fi
  echo "Training of model $(_model) starting."
  if [[ " $* " == *" -w "* ]]; then
    aws s3 rm --recursive "$(_model)"
  elif [ -n "$(aws s3 ls "$(_model)")" ]; then
    echo "Selected path $(_model) exists. Delete it, or use -w option. Exiting."
    return 1
  fi
  aws s3 cp "$DR_DIR/tmp/reward_function.py" "$(_model)/reward_function.py"
  _up "deepracer-$DR_RUN_ID" "$DR_WORKERS"
}

# It finds the trainer by any part of the prefix, and exits 0 even if it could not stop it.
dr-stop-training() {
  local name service file
  for name in $(docker ps | grep -o '[^ ]*algo-[^ ]*'); do
    service=$(grep -o 'algo-1-[a-z0-9]*' <<<"$name")
    for file in $(sudo find /tmp/sagemaker -name docker-compose.yaml -exec grep -l -- "$service" {} +); do
      if sudo cat "$file" | grep -Fq "$DR_LOCAL_S3_MODEL_PREFIX"; then
        sudo docker compose -f "$file" stop "$service"
        docker container rm "$name" -v
      fi
    done
  done
  _down "deepracer-$DR_RUN_ID"
}

dr-start-evaluation() {
  dr-update-env
  [[ " $* " == *" -c "* ]] && export DR_LOCAL_S3_MODEL_PREFIX=$DR_LOCAL_S3_MODEL_PREFIX-E
  _up "deepracer-eval-$DR_RUN_ID" 1
}

dr-stop-evaluation() { _down "deepracer-eval-$DR_RUN_ID"; }

_send() {
  echo "$2" >"$DR_DIR/tmp/sent"
  aws s3 cp "$DR_DIR/tmp/sent" "s3://$DR_UPLOAD_S3_BUCKET/$DR_UPLOAD_S3_PREFIX/$1"
}
dr-upload-model() { _send model/.coach_checkpoint "$*"; }
dr-upload-car-zip() { _send carfile.tar.gz "$*"; }

false # A good activation returns 1.

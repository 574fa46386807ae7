# queue.sh pbs|lsf|sge submit THREADS MEGABYTES MINUTES SCRIPT    prints the job's id
# queue.sh pbs|lsf|sge status ID                                  prints running, success or failed
#
# Each job writes its own exit status, since not every cluster keeps that of a job that has ended.
set -eu
cluster=$1 folder=.snakemake/datakiln/cluster

submit() {
    threads=$1 megabytes=$2 minutes=$3
    mkdir -p $folder
    job=$(mktemp $folder/job.XXXXXXXX)
    {
        echo '#!/bin/sh'
        printf "cd '%s' || exit\n" "$(pwd | sed "s/'/'\\\\''/g")"
        echo "sh $job.script; status=\$?; echo \$status > $job.exit; exit \$status"
    } > "$job"
    cp "$4" "$job.script"
    set -- ${DATAKILN_SUBMIT_OPTIONS:-}
    case $cluster in
    pbs)
        id=$(qsub -V -S /bin/sh -j oe -o "$job.log" -l "walltime=$((minutes * 60))" \
            -l "select=1:ncpus=$threads:mem=${megabytes}mb" "$@" "$job") ;;
    sge)  # its memory is for each slot, and only a job of several threads needs `smp`
        [ "$threads" = 1 ] || set -- -pe smp "$threads" "$@"
        id=$(qsub -terse -V -S /bin/sh -cwd -j y -o "$job.log" -l "h_rt=$((minutes * 60))" \
            -l "mem_free=$((megabytes / threads))M" "$@" "$job") ;;
    lsf)
        said=$(bsub -o "$job.log" -n "$threads" -W "$minutes" \
            -R "span[hosts=1] rusage[mem=${megabytes}MB]" "$@" < "$job")
        id=$(echo "$said" | sed -n 's/^Job <\([0-9]*\)>.*/\1/p') ;;
    esac
    echo "$job" > "$folder/$id"
    echo "$id"
}

is_queued() {
    case $cluster in
    pbs) qstat "$1" ;;
    sge) qstat -j "$1" ;;
    lsf) bjobs -noheader -o stat "$1" | grep -E 'PEND|PROV|RUN|SUSP|WAIT' ;;
    esac > /dev/null 2>&1
}

status() {
    job=$(cat "$folder/$1")
    if [ -s "$job.exit" ]; then
        if [ "$(cat "$job.exit")" = 0 ]; then
            rm -f "$job" "$job".* "$folder/$1"
            echo success
        else
            echo failed
        fi
    elif is_queued "$1"; then
        rm -f "$job.gone"
        echo running
    else
        # It was killed, unless its status is still on its way, or the scheduler is busy.
        echo >> "$job.gone"
        if [ "$(wc -l < "$job.gone")" -gt 6 ]; then echo failed; else echo running; fi
    fi
}

action=$2
shift 2
"$action" "$@"

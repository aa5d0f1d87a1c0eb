"""Shell syntax. The labels are model-labelled. In each table a command is a line, and ⏎ is a line break within it."""

import pytest

from ledgerd_plugins.shell import classify

READ_ONLY = r"""
# only a comment
ls >/dev/null 2>&1
ls &>/dev/null
ls &>>/dev/null
echo oops >&2
echo oops 1>&2-
echo oops >/dev/stderr
ls 2>&- 3<&0
ls >"/dev/null"
ls >| /dev/null
cat <> /dev/null
exec 3>&1
echo 'a > b' "c >> d" e\>f
echo '$(rm a.txt)' "\$(rm a.txt)" '`rm a.txt`'
echo a#b # > out
echo "a⏎rm a.txt"
echo a \⏎ rm a.txt
cat <<'EOF'⏎$(rm a.txt)⏎EOF
cat <<\EOF⏎`rm a.txt`⏎EOF
cat <<EOF⏎rm a.txt > b; \$(rm a.txt) "$HOME"⏎EOF
cat <<EOF 2>&1 | tail -1⏎x⏎EOF
cat <<A <<B⏎rm a.txt⏎A⏎rm a.txt⏎B
cat <<EOF⏎EOF x⏎rm a.txt⏎EOF
grep x 2>&1 <<< "rm a.txt"
diff <(sort a.txt) <(sort b.txt)
ls | tee >(wc -l)
ls |& head
! grep -q x a.txt
[[ a > b && -f a.txt ]] || echo no
[[ $x =~ ^(a|b)+$ ]]
[ a \> b ]
(( 3 > 2 )) && echo $((1 << 4)) $(( (1 + 2) * 3 ))
for ((i = 0; i < 3; i++)); do echo $i; done
for i in {1..3}; do sed -n "${i}p" a.txt; done
for f in *.txt; do sed -n 1,5p "$f"; done
for f in a.txt b.txt⏎do⏎  sort $f⏎done
for f in $(git ls-files); do git log -1 --oneline "$f"; done
while IFS= read -r line; do echo "$line"; done < a.txt
find . -name '*.py' | while read -r f; do sed -n 1p "$f"; done
while read -r f; do sed -n 1p "$f"; done < <(git ls-files)
until true; do sleep 1; done
if [ -f a.txt ]; then cat a.txt; elif [ -d src ]; then ls src; else echo none; fi
if [[ -f a.txt ]]⏎then⏎  cat a.txt⏎fi
case "$1" in a|b) echo ab;; (c) ;; *) ls;; esac
case x in⏎  # note⏎  x)⏎    ls⏎    ;;⏎  *) pwd⏎esac
echo $(case x in x) ls;; esac)
{ ls; pwd; } 2>/dev/null | head
(ls; (pwd)) &⏎wait
ls &&⏎  pwd ||⏎  true
ls |⏎  wc -l
time ls
time (ls | wc -l)
time { ls; }
show() { sed -n 1p "$1"; }; show a.txt
function show { ls; }⏎show
unused() { rm a.txt; }
A=1 B=$(pwd)
files=(a.txt b.txt); cat "${files[@]}"
export LC_ALL=C; sort a.txt
F=a.txt; sed -n 1p $F
D=src && find "$D" -type f
C=ls; $C -l
set -euo pipefail; ls
echo "${HOME:-/} ${#PATH} ${PWD##*/} $? $$"
echo done fi { } then
echo `pwd` `ls`
echo $'a\tb'
ls src/{app,util}.py
"ls" -l; l\s; /bin/ls
git diff "$(git merge-base HEAD main)"..HEAD
cd "$(git rev-parse --show-toplevel)" && ls
find "$HOME/none" -maxdepth 0
PAGER=cat GIT_PAGER= git log
env | sort
env -i LC_ALL=C ls
timeout -s KILL 5 nice -n 5 ls
nice -10 ls
command ls
command -V rm
exec ls
stdbuf -oL grep x a.txt
bash -euo pipefail -c 'ls | wc -l'
bash -n run.sh
sh -c 'sed -n 1p "$1"' _ a.txt
bash <<< 'ls'
echo ls | sh
eval 'ls -l'
git ls-files | xargs wc -l
git ls-files -z | xargs -0 -n1 sed -n 1p
ls | xargs -I{} sh -c 'echo {}; head -1 {}'
cat a.txt | xargs
echo "héllo → wörld"
"""

MUTATES = r"""
> out
A=1 > out
echo x>out
echo x >| out
cat <> out
exec 3<> out
exec > out
ls 2> out
ls >& out
ls &>> out
ls {fd}> out
ls > /dev/null > out
ls > /dev/null.txt
ls > 1
ls > "$OUT"
sed >/dev/null -i s/a/b/ a.txt
ls | sed 2>/dev/null -i s/a/b/ a.txt
>/dev/null rm a.txt
[ a > b ]
[[ -f a ]] > out
{ ls; } > out
(ls) >> out
for f in a; do ls; done > out
while false; do :; done 2> out
if true; then ls; fi > out
case a in a) ls;; esac > out
f() { ls; } > out; f
ls⏎\rm a.txt
ls | sort | uniq⏎rm a.txt >/dev/null
r\⏎m a.txt
'r'"m" a.txt
$'\x72m' a.txt
{rm,a.txt}
/bin/rm a.txt
ls & rm a.txt
ls # comment \⏎rm a.txt
echo a#b; rm a.txt
echo $(rm a.txt)
echo "x $(echo "$(rm a.txt)")"
echo `ls` `rm a.txt`
echo `echo \`rm a.txt\``
echo ${x:-`rm a.txt`}
echo "${x:-'$(rm a.txt)'}"
echo ${x:-<(rm a.txt)}
echo $(( $(rm a.txt) + 1 ))
x=$(rm a.txt)
x=(a $(rm a.txt))
export x=$(rm a.txt)
[[ -n $(rm a.txt) ]]
case $(rm a.txt) in *) ;; esac
case a in $(rm a.txt)) ;; esac
case a in b) ls;& a) rm a.txt;; esac
for f in $(rm a.txt); do :; done
if rm a.txt; then :; fi
cat < <(rm a.txt)
ls > >(tee out)
cat <<< "$(rm a.txt)"
cat <<EOF⏎`rm a.txt`⏎EOF
cat <<EOF⏎  '$(rm a.txt)'⏎EOF
cat <<EOF; rm a.txt⏎x⏎EOF
cat <<EOF > out⏎x⏎EOF
cat <<EOF⏎E\⏎OF⏎rm a.txt⏎EOF
cat <<'EOF'⏎x\⏎EOF⏎rm a.txt
sed <<EOF -i s/a/b/ a.txt⏎EOF
ls() { rm a.txt; }; ls
false && rm() { :; }; rm a.txt
rm() { :; }; command rm a.txt
F=-i; sed $F s/a/b/ a.txt
F='-n -i'; sed $F 1p a.txt
sed $(printf -- -i) s/a/b/ a.txt
sed {-i,s/a/b/} a.txt
for o in -n -i; do sed $o 1p a.txt; done
C=rm; $C a.txt
trap 'rm a.txt' EXIT
sudo -u root env A=1 timeout 5 nice rm a.txt
env -S 'rm a.txt'
time rm a.txt
time -o out ls
nohup rm a.txt &
exec rm a.txt
builtin eval 'rm a.txt'
ls | xargs -n 1 -P 4 rm
ls | xargs -I % cp % %.bak
bash -c 'sh -c "rm a.txt"'
bash -c -- 'rm a.txt'
sh -c '$1 a.txt' _ rm
echo 'rm a.txt' | bash
cat <<EOF | sh⏎rm a.txt⏎EOF
watch -n 1 'ls > out'
./unseen.sh > out
"""

UNKNOWN = r"""
./ls
$CMD
"$(which ls)" -l
eval "$CODE"
bash -c "ls $DIR"
bash run.sh
cat run.sh | sh
source env.sh
sed $FLAGS s/a/b/ a.txt
sed "$@"
sed $(echo -i) s/a/b/ a.txt
f() { shift; "$@"; }; f echo rm a.txt
F=-n; true && F=-i; sed $F 1p a.txt
F=-i; (F=-n); sed $F 1p a.txt
F=-i; F=-n | true; sed $F 1p a.txt
F=-i; F=-n & sed $F 1p a.txt
F=-i; F=-n true; sed $F 1p a.txt
F=-n; while true; do sed $F 1p a.txt; F=-i; done
F=-n; read F; sed $F 1p a.txt
F=-n; printf -v F %s -i; sed $F 1p a.txt
F=-n; command eval F=-i; sed $F 1p a.txt
F=-n; f() { F=-i; }; f; sed $F 1p a.txt
F=; : ${F:=-i}; sed $F 1p a.txt
false && C=echo; $C rm a.txt
echo -i | xargs sed s/a/b/ a.txt
x='a[$(rm a.txt)]'; echo $((x))
[[ 'a[$(rm a.txt)]' -eq 1 ]]
echo "${x@P}"
PATH=. ls
LD_PRELOAD=./x.so ls
GIT_EXTERNAL_DIFF=./x git diff
export GIT_TRACE=/tmp/trace; git status
env GIT_PAGER='tee out' git log
alias ls='rm a.txt'
ls() { rm a.txt; }; export -f ls; bash -c ls
f() { f; }; f
ls >&$fd
coproc ls
timeout --unheard-of 5 ls
echo "unclosed
echo $(ls
if true; then ls
ls; done
ls | | wc
ls &&
ls )
ls >
cat <<EOF
"""


def commands(table):
    return [line.replace("⏎", "\n") for line in table.strip().splitlines()]


@pytest.mark.parametrize("command", commands(READ_ONLY))
def test_harmless_syntax_is_read_only(command):
    assert classify(command).effect == "read-only"


@pytest.mark.parametrize("command", commands(MUTATES))
def test_a_mutation_is_found_wherever_it_is_written(command):
    assert classify(command).effect == "mutates"


@pytest.mark.parametrize("command", commands(UNKNOWN))
def test_what_cannot_be_followed_is_unknown(command):
    assert classify(command).effect == "unknown"


def test_tabs_are_stripped_from_a_dashed_here_document():
    assert classify("cat <<-EOF\n\tx\n\tEOF\nrm a.txt").effect == "mutates"
    assert classify("cat <<EOF\n\tEOF\nrm a.txt\nEOF").effect == "read-only"

"""Programs and their options. The labels are model-labelled. In each table a command is a line."""

import pytest

from ledgerd_plugins.shell import classify

READ_ONLY = r"""
nl -ba src/app.py | sed -n '10,40p'
sed -n '/^def /,/^$/p' src/app.py
sed -e 's/w/e/g' -e '/^#/d' a.txt
sed 's|a/w b|c|;y/ab/cd/' a.txt
sed 's/[/]/w x/' a.txt
sed -n '1{p;q}' a.txt
sed ':a;N;$!ba;s/\n/ /g' a.txt
sed '1i write; w out' a.txt
sed -n 'w /dev/stdout' a.txt
sed -n -- 1p -i
awk 'NR>=10 && NR<=20' a.txt
awk '{ if ($1 > 2) print $1; else print ($2 > 3) }' a.txt
awk '/a|b/ { print "x > y | z" }' a.txt
awk -F'|' -v n=2 '{ s += $n / 2 } END { print s / NR }' a.txt
awk '{ print > "/dev/stderr" }' a.txt
awk 'length > 80 || /system/ { print FILENAME }' a.txt
sort -t o -k2,2n a.txt
sort -u a.txt b.txt
uniq -c -f 1 a.txt
uniq a.txt -
xxd -l 64 a.txt
od -c a.txt | head
cut -d: -f1 a.txt | tr a-z A-Z | paste -sd,
jq -r '.scripts | keys[]' package.json
yq '.a' config.yml
python3 -m json.tool package.json
diff -ru src src
sha256sum *.txt
base64 -d a.txt
find . -type f \( -name '*.py' -o -name '*.md' \) -not -path './.git/*'
find . -name -delete
find . -name '*.py' -exec grep -Hn TODO {} \;
find . -newermt 2020-01-01 -size -10k -printf '%p\n'
find src -type f -exec sh -c 'wc -l "$1"' _ {} \;
fd -e py -x wc -l
rg -n --glob '!*.lock' -e '--pre' .
rg -l TODO | xargs sed -n 1p
grep -rn --include=*.py -- '-i' .
tree -L 2 -I node_modules
du -sh * | sort -h
stat -c %s a.txt; file a.txt; realpath a.txt
tar -tzf a.tgz
tar tvf a.tgz
tar -xOf a.tgz a.txt
tar cf - src | wc -c
gzip -dc a.tgz | wc -c
unzip -l a.zip
dd if=a.txt of=/dev/null
patch --dry-run -p1 < fix.patch
mktemp -u
curl -fsSL http://service.invalid/health
curl -s -o /dev/null -w '%{http_code}' http://service.invalid
wget -qO- http://service.invalid
gh pr view 3 --json title
date -u +%Y-%m-%d
ps aux | grep -v grep | grep python
which python3 && python3 --version
node -v; make --version
pip list | grep -i pytest
npm ls --depth=0
docker ps -a
git
git --version
git -C src -c color.ui=never -c core.pager=cat status -sb
git log --oneline --graph -20 @{u}..HEAD
git log -S'git push' -p -- src
git diff --stat --output-indicator-new=+
git diff --name-only | xargs git log -1 --
git show stash@{0} HEAD^{tree}
git grep -n -e -O
git tag
git tag -n5
git tag --contains HEAD
git tag --points-at HEAD
git tag --sort -v:refname
git tag -v v1
git branch -vv
git branch --show-current
git branch --list 'fix/*'
git branch --merged main
git branch --format '%(refname)'
git stash show -p
git remote -v
git remote get-url origin
git config user.name
git config --global --list
git config --get-regexp alias
git config -f .gitmodules a.b
git worktree list
git submodule status
git reflog -5
git notes show
git symbolic-ref --short HEAD
git commit --dry-run -am x
git commit -h
git push -n origin main
git add -n .
git rm --dry-run a.txt
git apply --stat fix.patch
git format-patch -1 --stdout
git archive HEAD | tar t
"""

MUTATES = r"""
sed -ni 1p a.txt
sed s/a/b/ a.txt -i
sed --in-place=.bak s/a/b/ a.txt
sed --in s/a/b/ a.txt
sed -i '' s/a/b/ a.txt
sed -n '/a/w out' a.txt
sed 's/a/b/gw out' a.txt
sed -n -e p -e '$W out' a.txt
awk '{ print > "out" }' a.txt
awk '{ printf("%s", $1) >> $2 }' a.txt
awk '{ print > "/dev/null" ".txt" }' a.txt
awk '{ if (1) /"/; print > "out" } # "' a.txt
awk 'BEGIN { system("rm a.txt") }'
gawk -i inplace '{ print }' a.txt
perl -pi -e 's/a/b/' a.txt
sort a.txt -ro out
sort --output=out a.txt
uniq -c a.txt out
uniq - out
xxd -r a.txt out
shuf -o out a.txt
iconv -f latin1 -t utf8 -o out a.txt
yq -i '.a = 1' config.yml
python -m json.tool package.json out
ls | tee /dev/null out
find . -name '*.pyc' -delete
find . -fprint out
find . -exec ls {} \; -execdir rm {} +
fd -e pyc -X rm
tree -o out
tar xzf a.tgz
tar -C src -czf a.tgz .
tar --delete -f a.tar a.txt
gzip -k a.txt
unzip -o a.zip
dd if=a.txt of=out
patch -p1 < fix.patch
mkdir -p a/{b,c}
chmod +x run.sh
rsync -a src/ copy/
curl -sSLo out http://service.invalid
curl -O http://service.invalid/a
curl -D headers http://service.invalid
wget http://service.invalid/a
pip install -e .
python3.11 -m venv .venv
uv pip install rich
npm ci
cargo fmt
ruff format .
ruff check --fix .
npx prettier --write .
gcc -o app app.c
git diff --output=out
git log --output out
git stash show --output=out
git archive -o out HEAD
git format-patch -1
git branch topic
git branch -v topic
git branch -m old new
git branch --set-upstream-to=origin/main
git stash
git stash -m list
git stash pop
git remote add up ../up
git remote -v remove up
git config user.name Bot
git config --unset user.name
git worktree add ../w
git submodule update --init
git reflog expire --all
git notes add -m x
git symbolic-ref HEAD refs/heads/x
git fetch
git pull --rebase
git reset HEAD~1
git restore a.txt
git apply --check --apply fix.patch
git clean -f -e -n
git clean -n --no-dry-run -f
git commit -m --dry-run
"""

UNKNOWN = r"""
frobnicate
frobnicate --help
make test
pytest -q
python -c 'print(1)'
node script.js
npm test
ruff check .
black --check .
sed -f edit.sed a.txt
sed 's/a/date/e' a.txt
sed '1e date' a.txt
sed --expr='w out' a.txt
sed "s/a/$B/" a.txt
awk -f program.awk a.txt
awk '{ print | "sh" }' a.txt
awk '{ "date" | getline d }' a.txt
awk '{ system($0) }' a.txt
awk "{ $ACTION }" a.txt
sort --compress-program=./x a.txt
sort --out=out a.txt
uniq *.txt
rg --pre ./x a
find . $ACTION
tar -tf a.tar --checkpoint-action=exec=./x
curl -X DELETE http://service.invalid/a
curl -d a=1 http://service.invalid
date -s tomorrow
kill 1234
gh pr merge 3
gh api -X POST repos/a/b/issues
docker run image
git st
git -c diff.external=./x diff
git -c core.pager=./x log
git --exec-path=. status
git grep -O./x a
git diff --outp=out
git branch --edit-description
git fsck --lost-found
git hash-object -w a.txt
"""


@pytest.mark.parametrize("command", READ_ONLY.strip().splitlines())
def test_harmless_forms_are_read_only(command):
    assert classify(command).effect == "read-only"


@pytest.mark.parametrize("command", MUTATES.strip().splitlines())
def test_writing_forms_mutate(command):
    assert classify(command).effect == "mutates"


@pytest.mark.parametrize("command", UNKNOWN.strip().splitlines())
def test_forms_not_known_to_be_harmless_are_unknown(command):
    assert classify(command).effect == "unknown"

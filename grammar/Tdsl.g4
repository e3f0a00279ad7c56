// The TDSL language. docs/language.md says what it means.
//
// Between the lexer and the parser, compiler/syntax/tokens.cc drops each NEWLINE that continues a
// statement: inside ( ) or [ ], after an operator, and before -> or {. It also splits RANGE_START.
grammar Tdsl;

file: item? (end item?)* EOF;

end: NEWLINE | ';';

item: importModule | importNames | constant | reducer | function;

importModule: 'import' path;

importNames: 'from' (path | header=STRING) 'import' names+=name (',' names+=name)* ','?;

path: parts+=name ('.' parts+=name)*;

constant: 'const' name '=' expression;

reducer: 'reducer' name parameters 'from' identity=expression '=' formula;

function
    : attributes+=attribute* exported='export'? 'def' name
      ( '=' derived=expression  // def g = grad(f, x)
      | parameters ('=' formula | results? block)
      )
    ;

attribute: '@' name ('(' expression ')')? NEWLINE*;

parameters: '(' (list+=parameter (',' list+=parameter)* ','?)? ')';

parameter: inout='inout'? name (':' type)? ('=' expression)?;

results: '->' '(' list+=result (',' list+=result)* ','? ')';

result: name (':' type)?;

type: (element=ELEMENT_TYPE | name) shape=brackets?;

// A scalar function's body.
formula: expression | '{' end* (bindings+=binding end+)* expression end* '}';

binding: name (':' type)? '=' expression;

// Statements

block: '{' statements+=statement? (end statements+=statement?)* '}';

statement: attributes+=attribute* (scan | repeat | require | call | assignment);

scan: 'scan' axes+=scanAxis (',' axes+=scanAxis)* ','? block;

scanAxis: reverse='reverse'? name range?;

repeat: 'repeat' name range ('while' condition=expression)? block;

require: 'require' conditions+=expression (',' conditions+=expression)* ','?;

call: path arguments;

assignment
    : targets+=target (',' targets+=target)* ','? (':' type)?
      (op=('=' | '+=' | '-=' | '*=') | combiner=NAME op='=')  // max= and min=
      value=expression ('if' condition=expression)?
    ;

target: name brackets?;

// Expressions, from the tightest to the loosest

expression
    : first=operand ('??' minus='-'? fallback=operand)?
    | <assoc=right> left=expression op='**' right=expression
    | op=('-' | '~') right=expression
    | left=expression op=('*' | '/' | '//' | '%') right=expression
    | left=expression op=('+' | '-') right=expression
    | left=expression op=('<<' | '>>') right=expression
    | left=expression op='&' right=expression
    | left=expression op='^' right=expression
    | left=expression op='|' right=expression
    | left=expression op=('<' | '<=' | '>' | '>=' | '==' | '!=') right=expression
    | op='not' right=expression
    | left=expression op='and' right=expression
    | left=expression op='or' right=expression
    | <assoc=right> left=expression op='?' middle=expression ':' right=expression
    ;

// A reduction, sum[k](...), is a name with brackets and then arguments.
operand: (name | literal=(NUMBER | STRING | ELEMENT_TYPE | 'true' | 'false') | group | brackets) suffixes+=suffix*;

suffix: brackets | arguments | '.' name;

group: '(' list+=entry (',' list+=entry)* comma=','? ')';

brackets: '[' (list+=entry (',' list+=entry)* ','?)? ']';

entry: slice=':' | splice='*' expression | expression range?;

range: 'in' low=expression '..' high=expression;

arguments: '(' (list+=argument (',' list+=argument)* ','?)? ')';

argument: (name '=' | splice='*')? expression;

name: NAME | 'if' | 'repeat' | 'while';

// Tokens

AND: 'and';
CONST: 'const';
DEF: 'def';
EXPORT: 'export';
FALSE: 'false';
FROM: 'from';
IF: 'if';
IMPORT: 'import';
IN: 'in';
INOUT: 'inout';
NOT: 'not';
OR: 'or';
REDUCER: 'reducer';
REPEAT: 'repeat';
REQUIRE: 'require';
REVERSE: 'reverse';
SCAN: 'scan';
TRUE: 'true';
WHILE: 'while';

ELEMENT_TYPE: 'bool' | [iu] ('8' | '16' | '32' | '64') | 'f16' | 'bf16' | 'f32' | 'f64' | 'c64' | 'c128';
NAME: [\p{L}_] NAME_PART*;

NUMBER
    : '0' [xX] HEX_DIGIT ('_'? HEX_DIGIT)*
    | (DIGITS ('.' DIGITS?)? | '.' DIGITS) ([eE] [+-]? DIGITS)? 'j'?
    ;
// Without this, `1..4` would be the numbers `1.` and `.4`.
RANGE_START: DIGITS '..';
BAD_NUMBER: (DIGITS ('.' DIGITS?)? | '.' DIGITS) [a-zA-Z_] [a-zA-Z0-9_]*;
STRING: '"' ~["\r\n]* '"';

DOTS: '..';
NEWLINE: '\r'? '\n';
COMMENT: '#' ~[\r\n]* -> channel(HIDDEN);
SPACE: [ \t\f]+ -> skip;
STRAY: '&&' | '||' | '/=' | .;

fragment DIGITS: [0-9] ('_'? [0-9])*;
fragment HEX_DIGIT: [0-9a-fA-F];
fragment NAME_PART: [\p{L}\p{M}\p{Nd}_];
